settings:
  # The node label that names the size.
  label: size
  # The mask size for each family. What is left out gets the engine's flag.
  sizes:
    small: {IPv4: 26}
    large: {IPv4: 23}
