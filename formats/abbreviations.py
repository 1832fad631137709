"""The English readings of symbols, units and abbreviations."""

from dmhmm.formats.numbers import Reading


def _parse_readings(table: str) -> dict[str, list[Reading]]:
    """Parse entries `key key = reading | reading;`. A reading with `~` has a plural in "s"."""
    readings = {}
    for entry in table.split(";"):
        keys, _, alternatives = entry.rpartition(" = ")
        texts = [
            text.replace("~", suffix) for text in alternatives.split("|") for suffix in ("s", "")
        ]
        for key in keys.split():
            readings[key] = list(dict.fromkeys(tuple(text.split()) for text in texts))
    return readings


#: Each currency's unit and its hundredth.
CURRENCIES = {
    "$": ("dollar", "cent"),
    "€": ("euro", "cent"),
    "£": ("pound", "pence"),
    "¥": ("yen", "sen"),
    "₹": ("rupee", "paise"),
}

SYMBOLS = _parse_readings(
    """% = percent; & = and; + = plus; @ = at; = = equals; ° = degree~; × = times | by;
    ÷ = divided by; ± = plus or minus; − = minus; # = hash | pound | number; * = star | asterisk;
    $ = dollar~; € = euro~; £ = pound~; ¥ = yen; ₹ = rupee~; ¢ = cent~; ² = squared; ³ = cubed;
    ♯ = sharp; ♭ = flat; ~ = about"""
)

#: Read in full wherever they stand. The keys are case-folded.
ABBREVIATIONS = _parse_readings(
    """°c = degree~ celsius | degree~ | degree~ centigrade | degree~ c. | celsius;
    °f = degree~ fahrenheit | degree~ | degree~ f. | fahrenheit;
    km = kilometer~; cm = centimeter~; mm = millimeter~; ft = feet | foot; yd yds = yard~;
    kg = kilogram~ | kilo~; mg = milligram~; lb lbs = pound~; oz = ounce~; ml = milliliter~;
    tsp = teaspoon~; tbsp = tablespoon~; min mins = minute~; sec secs = second~; hr hrs = hour~;
    hz = hertz; khz = kilohertz; mhz = megahertz; ghz = gigahertz; db = decibel~;
    kw = kilowatt~; kwh = kilowatt hour~; mv = millivolt~; kv = kilovolt~; mah = milliamp hour~;
    kb = kilobyte~; mb = megabyte~; gb = gigabyte~ | gig~; tb = terabyte~;
    kpa = kilopascal~; hpa = hectopascal~; kcal = calorie~ | kilocalorie~; ppm = parts per million;
    mph = mile~ per hour | mile~ an hour; km/h kph kmh = kilometer~ per hour | kilometer~ an hour;
    m/s = meter~ per second; rpm = revolutions per minute; bpm = beats per minute;
    μg = microgram~; μm = micrometer~ | micron~; μs = microsecond~; ω = ohm~;
    m² = square meter~; m³ = cubic meter~; ft² = square feet | square foot;
    vs = versus; w/o = without; rd = road; ave = avenue; approx = approximately;
    c# = c. sharp; f# = f. sharp; 24/7 = twenty four seven"""
)

#: Letters and words that are units only after a number.
UNITS_AFTER_NUMBER = _parse_readings(
    """m = meter~ | minute~; s = second~; h = hour~; ms = millisecond~; g = gram~; l = liter~;
    v = volt~; w = watt~; a = amp~; ma = milliamp~; k = kelvin | thousand; x = times | by;
    c = celsius | degree~ celsius | degree~; f = fahrenheit | degree~ fahrenheit | degree~;
    in = inches | inch; mi = mile~; gal = gallon~; cal = calorie~; lm = lumen~; lx = lux;
    pa = pascal~; deg = degree~; pct = percent"""
)
