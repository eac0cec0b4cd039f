"""Parses text files, workbooks and data frames into cells. It knows no eye tracker."""
