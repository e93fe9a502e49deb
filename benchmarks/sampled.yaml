# Lies over smol.yaml for Best@3, whose three runs must be able to differ.
actor: {temperature: 0.7}
