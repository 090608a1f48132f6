"""Games for several players, in PettingZoo's form, and a policy that learns by playing itself."""
