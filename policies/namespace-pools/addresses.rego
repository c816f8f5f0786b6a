# Reads ranges of addresses as the engine does, so that a bad one is refused at load.
package addresses

# span is a range's first and last address. It is undefined if the range is malformed.
span(text) := cidr_span(trim_space(text)) if {
	is_string(text)
	contains(text, "/")
} else := [first, last] if {
	is_string(text)
	ends := split(text, "-")
	count(ends) <= 2
	first := digits(trim_space(ends[0]))
	last := digits(trim_space(ends[count(ends) - 1]))
	count(first) == count(last)
	first <= last
}

cidr_span(cidr) := [first, last] if {
	[address, size] := split(cidr, "/")
	regex.match(`^(0|[1-9][0-9]*)$`, size)
	net.cidr_is_valid(cidr)
	first := digits(address)

	# One more digit names the family.
	fixed := 1 + floor(to_number(size) / 4)
	partly_fixed_bits := to_number(size) % 4
	free := substring(first, fixed, -1)

	# A CIDR must begin at its network's address.
	regex.match([`^0*$`, `^[08]0*$`, `^[048c]0*$`, `^[02468ace]0*$`][partly_fixed_bits], free)
	last := concat("", [substring(first, 0, fixed), highest(free, partly_fixed_bits)])
}

highest("", _) := ""

highest(free, partly_fixed_bits) := concat("", [format_int(leading, 16), rest]) if {
	free != ""
	leading := indexof("0123456789abcdef", substring(free, 0, 1)) + [15, 7, 3, 1][partly_fixed_bits]
	rest := replace(substring(free, 1, -1), "0", "f")
}

# digits is 4 or 6, and then the address in hexadecimal. Addresses sort as these texts do.
digits(address) := sprintf("4%02x%02x%02x%02x", [to_number(part) | some part in split(address, ".")]) if {
	regex.match(`^[0-9.]+$`, address)
	net.cidr_is_valid(concat("/", [address, "32"]))
} else := text if {
	regex.match(`^[0-9a-fA-F:]+$`, address)
	net.cidr_is_valid(concat("/", [address, "128"]))
	halves := [padded(half) | some half in split(lower(address), "::")]
	head := halves[0]
	tail := concat("", array.slice(halves, 1, 2))
	zeros := substring("00000000000000000000000000000000", count(head) + count(tail), -1)
	text := concat("", ["6", head, zeros, tail])

	# The engine refuses an IPv4 address in the form of IPv6.
	not startswith(text, "600000000000000000000ffff")
}

padded(groups) := concat("", [sprintf("%04s", [group]) | some group in split(groups, ":"); group != ""])
