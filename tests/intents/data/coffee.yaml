# Coffee orders as a Rhino context.
context:
  expressions:
    orderDrink:
      - "@ask [a, an] (@options) $drink:coffeeDrink (with @extras)"
  macros:
    ask: [brew, can i have, may i have, can i get, i want, i'd like, get me, give me, make me]
    options:
      - "$size:size ($roast:roast ($shots:numberOfShots), $shots:numberOfShots ($roast:roast))"
      - "$roast:roast ($size:size ($shots:numberOfShots), $shots:numberOfShots ($size:size))"
      - "$shots:numberOfShots ($size:size ($roast:roast), $roast:roast ($size:size))"
    extras:
      - "$milk:milkAmount (and $sugar:sugarAmount)"
      - "$sugar:sugarAmount (and $milk:milkAmount)"
  slots:
    size: [small, medium, large, eight ounce, twelve ounce, sixteen ounce, twenty ounce]
    roast: [light roast, medium roast, dark roast]
    shots: [single shot, double shot, triple shot]
    drink: [americano, cappuccino, espresso, latte, mocha, iced mocha,
            coffee, drip coffee, house coffee, iced coffee]
    milk:
      - milk
      - a bit of milk
      - a little bit of milk
      - some milk
      - a lot of milk
      - lots of milk
      - skim milk
      - a bit of skim milk
      - a little bit of skim milk
      - some skim milk
      - a lot of skim milk
      - lots of skim milk
      - whole milk
      - a bit of whole milk
      - a little bit of whole milk
      - some whole milk
      - a lot of whole milk
      - lots of whole milk
      - soy milk
      - a bit of soy milk
      - a little bit of soy milk
      - some soy milk
      - a lot of soy milk
      - lots of soy milk
      - almond milk
      - a bit of almond milk
      - a little bit of almond milk
      - some almond milk
      - a lot of almond milk
      - lots of almond milk
      - cream
      - a bit of cream
      - a little bit of cream
      - some cream
      - a lot of cream
      - lots of cream
    sugar:
      - sugar
      - a bit of sugar
      - a little bit of sugar
      - some sugar
      - a lot of sugar
      - lots of sugar
      - brown sugar
      - a bit of brown sugar
      - a little bit of brown sugar
      - some brown sugar
      - a lot of brown sugar
      - lots of brown sugar
      - sweetener
      - a bit of sweetener
      - a little bit of sweetener
      - some sweetener
      - a lot of sweetener
      - lots of sweetener
