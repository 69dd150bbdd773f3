"""The four checks: from runs and moments to verdicts and guilty lines."""
