# What EBS allows for each volume type. It refuses to make a volume outside these limits.
package ebs

# The least value of each parameter that a type takes.
least := {
	"gp3": {"iops": 3000, "throughput": 125},
	"gp3a": {"iops": 1000, "throughput": 1},
	"io1": {"iops": 100},
	"io2": {"iops": 100},
	"io2a": {"iops": 100},
	"gp2": {},
	"sc1": {},
	"st1": {},
	"standard": {},
}

gp3 := {"maxThroughput": 2000, "iopsPerThroughput": 4, "maxIOPSPerGiB": 500}

# The driver reads keys in any letter case.
class := {name: max(values) |
	some key, _ in input.class.parameters
	name := lower(key)
	values := {value | some spelling, value in input.class.parameters; lower(spelling) == name}
}

type := object.get(class, "type", "gp3")

# fit brings parameters within the type's limits, and drops those that it does not take.
# The driver itself lowers IOPS that are too high.
fit(wanted) := object.union_n([object.remove(wanted, {"iops", "throughput"}), raised, lowered_throughput(raised)]) if {
	least[type]
	raised := {name: max([wanted[name], floor_value]) | some name, floor_value in least[type]}
} else := wanted

# A claim that asks for fewer IOPS than its class has may leave the class's throughput too high.
lowered_throughput(wanted) := {"throughput": most} if {
	type == "gp3"
	count(wanted) > 0
	most := min([gp3.maxThroughput, floor(delivered_iops(wanted) / gp3.iopsPerThroughput)])
	object.get(wanted, "throughput", class_number("throughput")) > most
} else := {}

gib := ceil(input.claim.requestBytes / 1073741824)

# delivered_iops is what a gp3 volume ends up with.
delivered_iops(wanted) := max([least.gp3.iops, min({iops} | size_limit)]) if {
	class_iops := max([class_number("iops"), class_number("iopspergb") * gib])
	iops := object.get(wanted, "iops", class_iops)
}

size_limit contains gp3.maxIOPSPerGiB * gib if gib > 0

class_number(name) := to_number(class[name]) if {
	regex.match(`^[0-9]{1,9}$`, class[name])
} else := 0
