"""Models, planning, learners and their simulation."""
