"""Setting a class up: the notebooks, their handouts, JupyterLab, and a check of the machine."""
