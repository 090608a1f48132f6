"""Q-networks. NumPy answers them, and only learning and TorchScript need torch."""
