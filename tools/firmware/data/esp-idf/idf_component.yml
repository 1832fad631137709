# Written by dmhmm firmware.
version: "@version"
description: "Offline wake words and voice commands, in integer arithmetic"
license: "MIT"
dependencies:
  idf: ">=5.0"
