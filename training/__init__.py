"""How a policy is made: environments, the training loop and evaluation."""
