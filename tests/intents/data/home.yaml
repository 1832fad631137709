# A home command set: 30 intents, 50 device names and ranges to 100.
language: en
skip_words: [please, could you]
expansion_rules:
  turn: "(turn|switch)"
  device: "[the] {device}"
  in_area: "in [the] {area}"
  set: "(set|change)"
  percent: "{percent}(%| percent)"
intents:
  TurnOn:
    data:
      - sentences: ["<turn> on <device>", "<turn> <device> on"]
        requires_context: {domain: [light, switch, fan]}
  TurnOff:
    data:
      - sentences: ["<turn> off <device>", "<turn> <device> off"]
        requires_context: {domain: [light, switch, fan]}
  AreaLightsOn:
    data:
      - sentences: ["<turn> (on;[the] light[s]) <in_area>"]
        slots: {domain: light}
  AreaLightsOff:
    data:
      - sentences: ["<turn> (off;[the] light[s]) <in_area>"]
        slots: {domain: light}
  AllOff:
    data:
      - sentences: ["<turn> everything off"]
  SetBrightness:
    data:
      - sentences: ["<set> <device> to <percent>", "dim <device> to <percent>"]
        requires_context: {domain: light}
  SetColor:
    data:
      - sentences: ["make <device> {color}"]
        requires_context: {domain: light}
  Open:
    data:
      - sentences: ["open <device>"]
        requires_context: {domain: cover}
  Close:
    data:
      - sentences: ["(close|shut) <device>"]
        requires_context: {domain: cover}
  SetPosition:
    data:
      - sentences: ["<set> <device> to <percent>"]
        requires_context: {domain: cover}
  Lock:
    data:
      - sentences: ["lock <device>"]
        requires_context: {domain: lock}
  Unlock:
    data:
      - sentences: ["unlock <device>"]
        requires_context: {domain: lock}
  SetFanSpeed:
    data:
      - sentences: ["<set> <device> to <percent>"]
        requires_context: {domain: fan}
  SetTemperature:
    data:
      - sentences: ["<set> the (temperature|thermostat) to {temperature}[ degree[s]]"]
  GetTemperature:
    data:
      - sentences: ["what('s| is) the temperature [<in_area>]"]
  StartTimer:
    data:
      - sentences:
          - "(start|set) a timer for {1..24:hours} hour[s]"
          - "(start|set) a timer for {1..100:minutes} minute[s]"
          - "(start|set) a timer for {1..100:seconds} second[s]"
  CancelTimer:
    data:
      - sentences: ["(cancel|stop) the timer"]
  PauseTimer:
    data:
      - sentences: ["pause the timer"]
  TimerStatus:
    data:
      - sentences: ["how much time is left"]
  SetVolume:
    data:
      - sentences: ["<set> the volume to <percent>"]
  VolumeUp:
    data:
      - sentences: ["volume up", "louder"]
  VolumeDown:
    data:
      - sentences: ["volume down", "quieter"]
  PauseMedia:
    data:
      - sentences: ["pause the music"]
  ResumeMedia:
    data:
      - sentences: ["(resume|play) the music"]
  NextTrack:
    data:
      - sentences: ["next (song|track)"]
  PreviousTrack:
    data:
      - sentences: ["previous (song|track)"]
  StartVacuum:
    data:
      - sentences: ["start [the] vacuum[ing]", "clean the {area}"]
  DockVacuum:
    data:
      - sentences: ["send the vacuum home"]
  ActivateScene:
    data:
      - sentences: ["activate [the] {scene} scene"]
  GetTime:
    data:
      - sentences: ["what time is it"]
lists:
  percent:
    range: {type: percentage, from: 0, to: 100}
  temperature:
    range: {type: temperature, from: 10, to: 90}
  area:
    values: [kitchen, bedroom, bathroom, office, garage, {in: (living|sitting) room, out: living}]
  color:
    values: [red, green, blue, yellow, purple, warm white]
  scene:
    values: [movie, dinner, reading, morning]
  device:
    values:
      - {in: bed lamp, out: light.bed_lamp, context: {domain: light}}
      - {in: desk lamp, out: light.desk_lamp, context: {domain: light}}
      - {in: floor lamp, out: light.floor_lamp, context: {domain: light}}
      - {in: reading lamp, out: light.reading_lamp, context: {domain: light}}
      - {in: table lamp, out: light.table_lamp, context: {domain: light}}
      - {in: ceiling light, out: light.ceiling_light, context: {domain: light}}
      - {in: porch light, out: light.porch_light, context: {domain: light}}
      - {in: hall light, out: light.hall_light, context: {domain: light}}
      - {in: kitchen light, out: light.kitchen_light, context: {domain: light}}
      - {in: bathroom light, out: light.bathroom_light, context: {domain: light}}
      - {in: bedroom light, out: light.bedroom_light, context: {domain: light}}
      - {in: garage light, out: light.garage_light, context: {domain: light}}
      - {in: garden light, out: light.garden_light, context: {domain: light}}
      - {in: closet light, out: light.closet_light, context: {domain: light}}
      - {in: night light, out: light.night_light, context: {domain: light}}
      - {in: stair light, out: light.stair_light, context: {domain: light}}
      - {in: mirror light, out: light.mirror_light, context: {domain: light}}
      - {in: pantry light, out: light.pantry_light, context: {domain: light}}
      - {in: attic light, out: light.attic_light, context: {domain: light}}
      - {in: chandelier, out: light.chandelier, context: {domain: light}}
      - {in: coffee maker, out: switch.coffee_maker, context: {domain: switch}}
      - {in: kettle, out: switch.kettle, context: {domain: switch}}
      - {in: toaster, out: switch.toaster, context: {domain: switch}}
      - {in: heater, out: switch.heater, context: {domain: switch}}
      - {in: television, out: switch.television, context: {domain: switch}}
      - {in: radio, out: switch.radio, context: {domain: switch}}
      - {in: printer, out: switch.printer, context: {domain: switch}}
      - {in: sprinkler, out: switch.sprinkler, context: {domain: switch}}
      - {in: fountain, out: switch.fountain, context: {domain: switch}}
      - {in: dishwasher, out: switch.dishwasher, context: {domain: switch}}
      - {in: dryer, out: switch.dryer, context: {domain: switch}}
      - {in: humidifier, out: switch.humidifier, context: {domain: switch}}
      - {in: air purifier, out: switch.air_purifier, context: {domain: switch}}
      - {in: projector, out: switch.projector, context: {domain: switch}}
      - {in: pool pump, out: switch.pool_pump, context: {domain: switch}}
      - {in: ceiling fan, out: fan.ceiling_fan, context: {domain: fan}}
      - {in: desk fan, out: fan.desk_fan, context: {domain: fan}}
      - {in: bathroom fan, out: fan.bathroom_fan, context: {domain: fan}}
      - {in: attic fan, out: fan.attic_fan, context: {domain: fan}}
      - {in: garage door, out: cover.garage_door, context: {domain: cover}}
      - {in: bedroom blinds, out: cover.bedroom_blinds, context: {domain: cover}}
      - {in: kitchen blinds, out: cover.kitchen_blinds, context: {domain: cover}}
      - {in: curtains, out: cover.curtains, context: {domain: cover}}
      - {in: skylight, out: cover.skylight, context: {domain: cover}}
      - {in: awning, out: cover.awning, context: {domain: cover}}
      - {in: gate, out: cover.gate, context: {domain: cover}}
      - {in: front door, out: lock.front_door, context: {domain: lock}}
      - {in: back door, out: lock.back_door, context: {domain: lock}}
      - {in: shed, out: lock.shed, context: {domain: lock}}
      - {in: safe, out: lock.safe, context: {domain: lock}}
