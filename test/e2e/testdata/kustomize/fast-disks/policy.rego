package storage.provision

answer := {"parameters": {"type": "ssd"}} if input.namespace.labels.tier == "gold"
