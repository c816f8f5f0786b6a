settings:
  # The namespace label that names the team.
  label: team
  teams:
    a: 30000-30100
    b: 30101-30200
