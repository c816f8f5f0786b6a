settings:
  # The scheduling gates that make a pod free. With none listed, any gate does.
  gates: []
