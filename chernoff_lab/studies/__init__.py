"""Many settings at once: sweeps, and curves against δ."""
