# A fifth of the simulated calls fail. Name the domain with --simulate.
simulation:
  faults: {rate: 0.2}
