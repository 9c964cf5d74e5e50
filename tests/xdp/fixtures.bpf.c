/* Someone else's XDP program, and a VLAN interface for kernels that have no 8021q. */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

enum { VLAN = 7 };

SEC("xdp") int stranger(struct xdp_md *packet) {
  (void)packet;
  return XDP_PASS;
}

SEC("tc/egress") int tag(struct __sk_buff *packet) {
  return bpf_skb_vlan_push(packet, bpf_htons(ETH_P_8021Q), VLAN) ? TC_ACT_SHOT : TC_ACT_OK;
}

SEC("tc/ingress") int untag(struct __sk_buff *packet) {
  if (!packet->vlan_present || packet->vlan_tci != VLAN)
    return TC_ACT_SHOT;
  return bpf_skb_vlan_pop(packet) ? TC_ACT_SHOT : TC_ACT_OK;
}
