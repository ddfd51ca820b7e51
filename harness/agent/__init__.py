"""The RPC server that runs beside the device.

It ships as a standalone bundle: Python 3.6, relative imports and the standard library alone.
"""
