"""One offline HTML page for a test run."""
