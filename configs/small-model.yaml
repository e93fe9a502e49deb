# For a model of a few billion parameters, on short tasks in English. A revision may do anything, so
# use it only where the agent's commands run in a sandbox.
extends: careful
checks:
  enable:
    - repeat
    - guessed_answer
    - ignored_failure
    - unused_name
    - finish_without_change
    - missing_number
    - unsupported_answer
    - unsupported_id
# The reviser's turn is prefilled with the evidence.
profile: compact
reviser: {attempts: 4, try_first: true}
revise_to_finish: true
revise_to_write: true
