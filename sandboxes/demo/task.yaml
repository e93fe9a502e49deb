# The file is not where the question suggests.
# docs/explanation/small-models.md says how this task was chosen.
instruction: What is the version number in version.txt?
answer: 4.17.2
