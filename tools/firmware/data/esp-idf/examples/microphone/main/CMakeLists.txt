# Written by dmhmm firmware. The main component depends on every other one by default.
idf_component_register(SRCS "main.c")
