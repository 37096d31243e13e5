"""Speed and memory, measured beside other toolkits. `python -m benchmarks --help`."""
