/* A switch between interfaces. It learns its stations, which the real program is told at set-up. */
#include "p4/model/model.h"

#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/if_ether.h>
#include <netinet/ip.h>
#include <netinet/udp.h>

struct __attribute__((packed)) udp_headers {
  struct ether_header ethernet;
  struct iphdr ip;
  struct udphdr udp;
};

int ethernet_open(const char *interface) {
  struct sockaddr_ll local = {.sll_family = AF_PACKET,
                              .sll_protocol = htons(ETH_P_ALL),
                              .sll_ifindex = (int)if_nametoindex(interface)};
  int fd = local.sll_ifindex ? socket(AF_PACKET, SOCK_RAW, 0) : -1;
  return fd < 0 || bind(fd, (struct sockaddr *)&local, sizeof local) ? -1 : fd;
}

static struct station *find_station(struct model *model, const uint8_t *mac) {
  for (size_t i = 0; i < model->station_count; i++)
    if (!memcmp(&model->stations[i].mac, mac, ETH_ALEN))
      return &model->stations[i];
  return NULL;
}

static void learn_station(struct model *model, const struct packet *packet) {
  const uint8_t *source = packet->data + ETH_ALEN;
  if (find_station(model, source) || model->station_count == MOST_STATIONS)
    return;
  struct station *station = &model->stations[model->station_count++];
  memcpy(&station->mac, source, ETH_ALEN);
  station->port = packet->port;
}

static void leave(void *user, struct packet *packet) {
  struct model *model = user;
  const struct station *station = find_station(model, packet->data);
  for (size_t port = 0; port < model->port_count; port++)
    if (station ? port == station->port : port != packet->port)
      send(model->ports[port].fd, packet->data, packet->size, MSG_DONTWAIT);
}

static void swap_with_next(void *field, size_t size) {
  uint8_t held[ETH_ALEN], *next = (uint8_t *)field + size;
  memcpy(held, field, size);
  memcpy(field, next, size);
  memcpy(next, held, size);
}

static void answer_arp(const struct model *model, struct packet *packet) {
  struct ether_arp *arp = (struct ether_arp *)(packet->data + ETH_HLEN);
  if (packet->size < ETH_HLEN + sizeof *arp || arp->arp_op != htons(ARPOP_REQUEST) ||
      memcmp(arp->arp_tpa, &model->address, sizeof model->address) != 0)
    return;
  arp->arp_op = htons(ARPOP_REPLY);
  memcpy(arp->arp_tha, arp->arp_sha, ETH_ALEN);
  memcpy(arp->arp_tpa, arp->arp_spa, sizeof arp->arp_tpa);
  memcpy(arp->arp_sha, &model->mac, ETH_ALEN);
  memcpy(arp->arp_spa, &model->address, sizeof model->address);
  memcpy(packet->data, &model->mac, ETH_ALEN);
  swap_with_next(packet->data, ETH_ALEN);
}

static bool is_plain_udp(const struct packet *packet) {
  const struct udp_headers *headers = (const struct udp_headers *)packet->data;
  return packet->size >= sizeof *headers && headers->ethernet.ether_type == htons(ETHERTYPE_IP) &&
         headers->ip.ihl == 5 && headers->ip.protocol == IPPROTO_UDP &&
         !(ntohs(headers->ip.frag_off) & (IP_MF | IP_OFFMASK));
}

static void set_payload_size(struct packet *packet, size_t size) {
  struct udp_headers *headers = (struct udp_headers *)packet->data;
  packet->size = sizeof *headers + size;
  headers->ip.tot_len = htons((uint16_t)(packet->size - ETH_HLEN));
  headers->udp.len = htons((uint16_t)(sizeof headers->udp + size));
  headers->ip.check = headers->udp.check = 0;
  uint32_t sum = 0;
  for (size_t at = 0; at < sizeof headers->ip; at += 2)
    sum += load16(packet->data + ETH_HLEN + at);
  sum = (sum & 0xFFFF) + (sum >> 16);
  headers->ip.check = (uint16_t) ~(sum + (sum >> 16));
}

static void arrive(void *user, struct packet *packet) {
  struct model *model = user;
  const struct udp_headers *headers = (const struct udp_headers *)packet->data;
  struct arrival arrival = {
      model->pipe_of_port[packet->port], packet->port == model->controller_port,
      headers->ip.daddr == model->address.s_addr, IPTOS_ECN(headers->ip.tos) == IPTOS_ECN_CE};
  size_t size = packet->size - sizeof *headers;
  enum verdict verdict = chip_process(&model->chip, arrival, packet->data + sizeof *headers, &size);
  if (verdict == VERDICT_DROPPED)
    return;
  if (verdict == VERDICT_BACK) {
    swap_with_next(packet->data, ETH_ALEN);
    swap_with_next(packet->data + offsetof(struct udp_headers, ip.saddr), sizeof(in_addr_t));
    swap_with_next(packet->data + offsetof(struct udp_headers, udp), sizeof(in_port_t));
  }
  if (verdict != VERDICT_UNTOUCHED)
    set_payload_size(packet, size);
  faults_pass(&model->faults, packet, leave, model);
}

bool ethernet_receive(struct model *model, size_t port) {
  static struct packet packet;
  struct sockaddr_ll from = {0};
  ssize_t size = recvfrom(model->ports[port].fd, packet.data, sizeof packet.data, MSG_DONTWAIT,
                          (struct sockaddr *)&from, &(socklen_t){sizeof from});
  if (size < ETH_HLEN || from.sll_pkttype == PACKET_OUTGOING)
    return size >= 0;
  packet.port = port;
  packet.size = (size_t)size;
  learn_station(model, &packet);
  if (is_plain_udp(&packet)) {
    faults_pass(&model->faults, &packet, arrive, model);
    return true;
  }
  if (from.sll_protocol == htons(ETH_P_ARP))
    answer_arp(model, &packet);
  leave(model, &packet);
  return true;
}
