# Cases for promtool test rules.
rule_files: [../deploy/chart/monitoring/alerts.yaml]
tests:
  - name: a healthy engine beside kube-controller-manager
    interval: 1m
    input_series:
      - {series: 'trimtab_wasm_memory_bytes{job="t",instance="a"}', values: 0+0x20}
      - {series: 'leader_election_master_status{name="trimtab-leader-t",instance="a"}', values: 1+0x20}
      - {series: 'leader_election_master_status{name="trimtab-leader-t",instance="b"}', values: 0+0x20}
      - {series: 'workqueue_longest_running_processor_seconds{job="manager",instance="m",name="x"}', values: 900+0x20}
      - {series: 'trimtab_holds_without_module{point="garbage.collect"}', values: 0+0x20}
      - {series: 'trimtab_decisions_total{module="m",verdict="answered"}', values: 0+100x20}
      - {series: 'trimtab_decisions_total{module="m",verdict="failed"}', values: 0+1x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: TrimtabDown}
      - {eval_time: 20m, alertname: TrimtabHasNoLeader}
      - {eval_time: 20m, alertname: TrimtabQueueStuck}
      - {eval_time: 20m, alertname: TrimtabModuleErrors}
      - {eval_time: 20m, alertname: TrimtabHoldsWithoutModule}
  - name: one in trouble
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{name="trimtab-leader-t"}', values: 0+0x20}
      - {series: 'trimtab_module_state{module="m",state="Failed"}', values: 1+0x20}
      - {series: 'trimtab_decisions_total{module="m",verdict="refused"}', values: 0+1x20}
      - {series: 'trimtab_module_holds_everything{module="m",point="garbage.collect"}', values: 1+0x20}
      - {series: 'trimtab_holds_without_module{point="garbage.collect"}', values: 3+0x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="TrimtabDown"}', value: 1}
          - {labels: '{alertname="TrimtabHasNoLeader"}', value: 1}
          - {labels: '{alertname="TrimtabModuleNotServing"}', value: 1}
          - {labels: '{alertname="TrimtabModuleErrors"}', value: 1}
          - {labels: '{alertname="TrimtabModuleHoldsEverything"}', value: 1}
          - {labels: '{alertname="TrimtabHoldsWithoutModule"}', value: 1}
