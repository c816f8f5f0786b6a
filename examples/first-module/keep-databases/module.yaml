settings:
  apps: [database, queue]
