"""Coverage: judging trials, counting failures, and reporting a verdict."""
