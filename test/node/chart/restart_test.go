//go:build node

package chart

// testRollingRestart replaces every replica while objects are created through both webhooks.
func testRollingRestart(w world, r release) {
	w.createFullNamespace("restart-full")
	w.wantFailRulesThroughService(r)
	creator := w.startCreator("restart-load")
	leaders := w.watchLeaders(r)

	w.kubectl("--namespace", r.name, "rollout", "restart", "deployment", r.name)
	w.awaitRollout(r.name, r.name)

	leaders.finish()
	creator.finish()
	w.must(w.checkQuotaRefuses(w.ctx, "restart-full"))
}
