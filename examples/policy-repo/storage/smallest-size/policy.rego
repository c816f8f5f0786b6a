package storage.provision

minimum := units.parse_bytes(data.settings.minimum)

answer := {"capacityBytes": minimum, "reason": "the smallest disk"} if input.claim.requestBytes < minimum
