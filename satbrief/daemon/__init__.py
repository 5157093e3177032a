"""The service. It is written once, against `ports.py`. The live service and replay hand it different ports."""
