"""The service. It is written once, against the ports in `ports.py`; the live service and replay hand it different ones."""
