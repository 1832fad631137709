"""The command line, reports, firmware builds and emulation."""
