# An agent that writes <function=NAME> tags as text, as in SWE-smith's and SWE-Gym's trajectories.
domain: swe
text_actions:
  action: '(?s)(<function=[^>\s]+>.*?(?:</function>|\Z))'
  finish: '^<function=(?:submit|finish)>'
