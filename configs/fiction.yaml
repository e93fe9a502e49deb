# Simulated search in an invented world. The suite `fiction` has its questions.
simulation:
  domain: search
  fiction: 0
