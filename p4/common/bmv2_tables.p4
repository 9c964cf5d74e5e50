/* BMv2's own table, inside the ingress control. */

action allow_control() { meta.may_control = 1; }
table controller_ports {
    key = { standard.ingress_port: exact; }
    actions = { allow_control; @defaultonly NoAction; }
    const default_action = NoAction();
    size = 16;
}
