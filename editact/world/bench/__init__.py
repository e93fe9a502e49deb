"""AgentWorldBench: predicting observations, grading them, and summing the grades up."""
