#include "metadata/link/embed_policy.h"

#include "metadata/base/error.h"
#include "metadata/base/whole_file.h"
#include "metadata/link/build_policy.h"
#include "metadata/link/rewrite_elf.h"
#include "metadata/module/libraries.h"

namespace bastion {
namespace {

std::vector<Label> ReadLabels(Bytes contents) {
  std::vector<Label> labels;
  for (ByteReader reader(contents, "labels"); reader.remaining() > 0;) {
    labels.push_back(reader.Read<Label>());
  }
  return labels;
}

}  // namespace

void EmbedPolicy(const std::string& path, const link::MapCache& cache) {
  const ElfImage image = ElfImage::Open(path);
  try {
    // Only a program's maps of its libraries are ever consulted.
    const bool is_program = !image.interpreter().empty();
    const auto libraries = is_program ? ListLibraries(image, path) : std::vector<std::string>();
    const std::vector<uint8_t> policy = link::BuildPolicy(
        image, image.SectionNamed(kFactsSection).contents,
        ReadLabels(image.SectionNamed(kLabelsSection).contents), {libraries, cache});
    WriteFile(path, link::WithPolicy(image, policy));
  } catch (const Error& error) {
    throw error.About("cannot add the policy to " + path);
  }
}

}  // namespace bastion
