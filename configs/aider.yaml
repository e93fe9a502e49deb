# aider, with the SEARCH/REPLACE blocks that it asks most models for. It names no judge, so it can
# be combined with `careful`.
domain: swe
# It ends its work in plain text, where a false "all tests pass" would stand.
judge_replies: true
skip_side_requests: true
text_actions:
  action: '(?ms)(^<{5,9} SEARCH\b.*?^>{5,9} REPLACE\b)(?:\s*\n`{3,})?'
