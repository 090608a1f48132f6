"""How a policy is served and kept learning."""
