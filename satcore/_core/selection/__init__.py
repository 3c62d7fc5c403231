"""How an arm is selected: the catalogue, eligibility, and the bases of the rules."""
