"""Each file here has one topic of the report: its statistics, sentences, table and figure, in that order."""
