# Edit only on evidence, and seldom. It names no model and no strategy, so it lies over any config.
judge: {kind: checks}
checks: {enable: [repeat, finish_without_change, missing_number, unsupported_id]}
judge_replies: true
reviser: {attempts: 3}
max_rewrites: 6
max_rewrites_in_a_row: 3
revise_to_finish: true
