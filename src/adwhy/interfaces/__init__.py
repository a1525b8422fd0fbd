"""The Python API, the command line and the workbench."""
