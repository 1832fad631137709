# Written by dmhmm firmware.
name: dmhmm
build:
  cmake: .
  kconfig: zephyr/Kconfig
samples:
  - samples
