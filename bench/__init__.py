"""Measurements that depend on the machine. Run each as `python -m bench.NAME`."""
