"""The factor research team: one loop of plan, proposal, tournament, evaluation, review and record."""
