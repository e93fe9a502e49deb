# Simulated search whose results only hint at the answer, so that the agent must read the page.
simulation:
  domain: search
  withhold: true
