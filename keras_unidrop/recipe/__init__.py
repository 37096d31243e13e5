"""How to train: pure functions of the task, the facts about the data, and the budget."""
