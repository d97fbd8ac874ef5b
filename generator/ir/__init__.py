"""The typed expression IR: lowering, simplification, derivatives, scheduling, evaluation."""
