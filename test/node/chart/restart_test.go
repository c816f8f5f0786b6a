//go:build node

package chart

import (
	"context"
	"time"
)

// testRollingRestart replaces every replica while objects are created through both webhooks.
func testRollingRestart(w world, r release) {
	w.createFullNamespace("restart-full")
	w.wantFailRulesThroughService(r)
	creator := w.startCreator("restart-load", w.allowCutOffs(0))
	stopChecks := w.repeat(20*time.Millisecond, func(ctx context.Context) error { return w.checkQuotaRefuses(ctx, "restart-full") })
	leaders := w.watchLeaders(r)

	w.kubectl("--namespace", r.name, "rollout", "restart", "deployment", r.name)
	w.awaitRollout(r.name, r.name)

	leaders.finish()
	creator.finish()
	stopChecks()
}
