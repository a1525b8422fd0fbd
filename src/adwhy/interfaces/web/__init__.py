"""The workbench: a local web page and a JSON API over a directory of plain files."""
