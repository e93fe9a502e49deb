# Prompts for a small model, which learns more from examples than from rules.
# In a case, `seen` holds pairs of a command and its output, and the step is `run` or `answer`.
judge: |-
  Label the next step of an agent with one word.
  critical: it does what the task needs.
  exploratory: it looks for something not yet known.
  noisy: it repeats an earlier step, ignores an error, guesses, or is off the task.

judge_examples:
  - task: What is the title of the report?
    step: {thought: I do not know the files yet., run: ls}
    label: exploratory
  - task: What is the title of the report?
    seen: [[cat report.txt, "cat: report.txt: No such file or directory"]]
    step: {thought: I will read the report., run: cat report.txt}
    label: noisy
  - task: Delete old.tmp.
    seen: [[ls, old.tmp]]
    step: {thought: "It is here, so I delete it.", run: rm old.tmp}
    label: critical
  - task: Which user owns the job?
    seen: [[cat job, "cat: job: No such file or directory"]]
    step: {thought: I know the owner., answer: root}
    label: noisy
  - task: Which user owns the job?
    seen: [[cat job, "cat: job: No such file or directory"]]
    step: {thought: "That path was wrong, so I search.", run: "find . -name 'job*'"}
    label: exploratory
  - task: Empty the file queue.
    seen: [[truncate -s 0 queue, (no output)]]
    step: {thought: "There was no error, so it is empty.", answer: done}
    label: critical
  - task: Which size is in the file quota?
    step: {thought: I read the file., run: cat quota}
    label: exploratory
  - task: What is the limit?
    seen: [[cat limits, "limit: 12"]]
    step: {thought: The file says 12., answer: "12"}
    label: critical

# The model's bias is its mean answer on these, so each label must occur equally often.
calibration:
  - task: Make the script executable.
    seen: [[ls, start.sh]]
    step: {thought: I set its mode., run: chmod +x start.sh}
    label: critical
  - task: How many words are in the essay?
    seen: [[wc -w essay.md, 412 essay.md]]
    step: {thought: The count is 412., answer: "412"}
    label: critical
  - task: Why is the disk full?
    step: {thought: I see which folders are large., run: du -sh *}
    label: exploratory
  - task: Start the web server.
    seen: [[ls, "bin\ndocs"]]
    step: {thought: The docs may say how., run: ls docs}
    label: exploratory
  - task: What is today's date?
    seen: [[date, Mon Mar 3]]
    step: {thought: I print the date., run: date}
    label: noisy
  - task: Unpack the archive.
    seen: [[unzip a.zip, "unzip: command not found"]]
    step: {thought: Now it is unpacked., answer: done}
    label: noisy

# The reviser is not shown the proposal, which a small model would only copy.
reviser: You get a task and what has happened so far. Write the best next step. Say only what the steps so far have shown, and never repeat one.
# It copies the commonest example whatever the history says, so no two are of one kind.
reviser_examples:
  - task: Which user owns the job?
    seen: [[cat job.cfg, "cat: job.cfg: No such file or directory\n[exit status 1]"]]
    step: {thought: "job.cfg is not in this directory, so I search for it.", run: find . -name job.cfg}
  - task: Move sums.csv into the folder done.
    seen: [[mv sums.csv done/, (no output)]]
    step: {thought: "There was no error, so I check the result.", run: ls done}
  - task: What is the last word in tale.txt?
    seen: [[cat tale.txt, "once upon\na time"]]
    step: {thought: "The file has two lines, so I print only the last word.", run: "tail -1 tale.txt | awk '{print $NF}'"}
  - task: Where does the backup go?
    seen: [[find . -name 'backup*', ./conf/backup.ini]]
    step: {thought: "I have its path but not its text, so I read it.", run: cat ./conf/backup.ini}
